from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_in_a_cycle():
    """Imports inside functions, and those only for types, count too."""
    graph = grimp.build_graph("cluster", "evaluation", "learner", "selfplay", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # which raises at a cycle, and names it
    assert order.index("selfplay.errors") < order.index("cluster.cli")
