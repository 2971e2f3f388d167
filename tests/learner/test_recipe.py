from learner.budget import Budget
from learner.recipe import Recipe


def test_looking_changes_nothing_and_what_is_given_stays():
    given = {"algorithm": {"reuse": 2, "off": None}}
    recipe = Recipe(None, Budget(), given)
    assert (recipe.has("algorithm.search.kind"), recipe.get("algorithm.search.kind", "usual")) == (
        False,
        "usual",
    )
    assert recipe.sections == given
    recipe.choose({"algorithm.reuse": 8, "algorithm.off.size": 1, "network.width": 4}, "Why.")
    assert recipe.sections == given | {"network": {"width": 4}}
    assert recipe.choices == [({"network.width": 4}, "Why.")]
