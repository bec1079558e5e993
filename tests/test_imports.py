import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

from augforest import Node
from augforest_vision import TreeTransform

FIT = "augforest.fit_tree(model, data, epochs=1, max_depth=1)"


def modules_after_each(*programs):
    """They run in turn in one new process."""
    script = "".join(f"{code}\nprint(*sys.modules)\n" for code in programs)
    command = [sys.executable, "-c", f"import sys, augforest, torch\n{script}"]
    return [set(line.split()) for line in subprocess.check_output(command, text=True).splitlines()]


def test_image_users_import_no_graph_library_and_no_search_until_they_fit(tmp_path):
    TreeTransform(Node("rotate")).save(path := tmp_path / "policy.json")
    setup = """
data = [(torch.rand(1, 4, 4), i % 2) for i in range(16)]
model = lambda: torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(16, 2))
"""
    apply = f"augforest.load({str(path)!r})(torch.rand(2, 3, 8, 8))"
    applying, fitting = modules_after_each(apply, setup + FIT)
    assert "augforest_vision.transforms.tree" in applying
    assert not applying & {"augforest.runtime", "augforest.training", "kornia", "sklearn"}
    assert "augforest_graph.domain" in fitting
    assert not fitting & {"torch_geometric", "augforest_graph.ops"}


def test_graph_users_import_no_image_library_and_no_search_until_they_fit():
    path = Path(__file__).parent / "policy/saved/graph-gabo-1.safetensors"
    setup = """
from augforest_graph import GIN
from torch_geometric.data import Data
from augforest.policy.domain import domain_named
domain_named("vision").recognises(1)
data = [Data(torch.rand(3, 2), torch.tensor([[0, 1], [1, 0]]), y=i % 2) for i in range(16)]
model = lambda: GIN(2, 2)
"""
    loading, fitting = modules_after_each(f"augforest.load({str(path)!r})", setup + FIT)
    assert "augforest_graph.gabo.transform" in loading
    assert not loading & {"augforest.runtime", "augforest.training"}
    assert "augforest_vision.domain" in fitting
    assert not fitting & {"torchvision", "cv2", "kornia", "rdkit"}


def test_no_modules_import_each_other_in_a_cycle():
    """Imports inside functions and for type checkers count too."""
    graph = grimp.build_graph("augforest", cache_dir=None)
    imports = {
        module: graph.find_modules_directly_imported_by(module)
        for module in graph.modules - {"augforest"}  # The package's own names are lazy.
    }
    assert set(imports) <= set(TopologicalSorter(imports).static_order())
