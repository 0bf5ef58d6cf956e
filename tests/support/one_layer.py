"""A model of one small product, for tests that are about where it runs."""

from oracle import make_model, node, random_array

FEEDS = {"x": random_array(5, 24)}
WEIGHTS = {"w": random_array(24, 12, seed=1)}
MODEL = make_model([node("MatMul", "x w")], FEEDS, constants=WEIGHTS)
