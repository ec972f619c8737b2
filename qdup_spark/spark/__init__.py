"""The Spark session and what every stage needs from it."""
