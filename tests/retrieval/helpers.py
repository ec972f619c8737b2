import pandas as pd


def clusters_of(output):
    return pd.read_parquet(output / "clusters").set_index("id")


def groups(clusters):
    return sorted("".join(sorted(ids)) for ids in clusters.groupby("cluster_id").groups.values() if len(ids) > 1)
