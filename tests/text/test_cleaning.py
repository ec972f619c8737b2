import pytest

from qdup_spark.config.text import TextSettings
from qdup_spark.errors import UserError
from qdup_spark.text.language import base_forms
from qdup_spark.text.tokens import Tokenized
from tests.features.helpers import tokenize


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("What’s the STRASSE, Straße?", "what is the strasse strasse"),
        ("I can't, won't and don't; they're Bob's", "i can not will not and do not they are bob"),
        ("ｆｕｌｌ ﬁle cafe\u0301", "full file café"),
        ("1,000 1000 1k 1.5K 1,00,000 3.14 1,2", "1000 1000 1000 1500 100000 3.14 1 2"),
        ("$5 or 10%", "$ 5 or 10 %"),
        ("C++, C# or C?", "c++ c# or c"),
        ('<p>Use <a href="x">this</a>&nbsp;&amp; that<br>too</p>', "use this that too"),
        ("#include <stdio.h> List<Integer> Map<B> the <div> tag", "include stdio h list integer map b the div tag"),
        ("<code>&lt;b&gt;x&lt;/b&gt;</code> a?b&copy=1", "b x b a b copy = 1"),
        ("手机wifi坏了？", "手 机 wifi 坏 了"),
        ("كَيْفَ حالك؟ ٣", "كيف حالك 3"),
        ("👍🏽❤️🇫🇷", "👍🏽 ❤ 🇫🇷"),
        ("नमस्ते दुनिया", "नमस्ते दुनिया"),
        ("n/a", "n a"),
        (" \t\u00a0", ""),
    ],
)
def test_tokens(text, tokens):
    assert tokenize(text) == tokens.split()


def stems(text, **settings):
    tokenized = Tokenized([text], TextSettings(**settings))
    return tokenized.stemming[0].spell(tokenized.stems)[0]


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("The mice were running 42 times", {}, "mice run 42 time"),
        ("The mice were running", {"remove_stop_words": False}, "the mice were run"),
        ("The mice were running", {"base_form": "none"}, "mice running"),
        ("The mice were 42", {"base_form": "lemma", "mask_numbers": True}, "mouse 0"),
        ("Die Drucker und the Fenster", {"language": "german"}, "druck the fenst"),
        ("The mice running", {"language": "none"}, "the mice running"),
    ],
)
def test_settings_change_the_stems(text, settings, expected):
    assert stems(text, **settings) == expected


def test_an_unknown_language_names_the_nearest():
    with pytest.raises(UserError, match="'german'"):
        base_forms(TextSettings(language="germn"))
