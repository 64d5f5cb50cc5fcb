from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_in_a_cycle():
    graph = grimp.build_graph("testbed", "lava_models", "drivers", "host", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "drivers.virtual_pluto.unit" in imports["drivers.virtual_pluto.buffers"]
    TopologicalSorter(imports).prepare()  # Raises CycleError, which lists the cycle.
