"""What a study is, before anything runs."""
