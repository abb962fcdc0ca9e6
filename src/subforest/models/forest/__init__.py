"""The random survival forests: the default one, which pools its leaves' events, and the paper's."""
