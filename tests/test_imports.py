import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

from augforest import Node
from augforest_vision import TreeTransform


def modules_after(code):
    script = f"{code}\nimport sys\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_applying_an_image_policy_imports_no_search_and_no_graph_code(tmp_path):
    TreeTransform(Node("rotate")).save(path := tmp_path / "policy.json")
    modules = modules_after(
        f"import augforest, torch\naugforest.load({str(path)!r})(torch.rand(2, 3, 8, 8))"
    )
    assert "augforest_vision.transforms.tree" in modules
    unwanted = {"augforest.runtime", "augforest.training", "torch_geometric", "kornia", "sklearn"}
    assert not modules & unwanted


def test_applying_an_augmenter_imports_no_search_code():
    path = Path(__file__).parent / "policy/saved/graph-gabo-1.safetensors"
    modules = modules_after(f"import augforest\naugforest.load({str(path)!r})")
    assert "augforest_graph.gabo.transform" in modules
    assert not modules & {"augforest.runtime", "augforest.training", "rdkit", "torchvision"}


FIT = "import augforest, torch\n{}\naugforest.fit_tree(model, data, epochs=1, max_depth=1)"


def test_fitting_on_images_imports_no_graph_library():
    setup = """
data = [(torch.rand(1, 4, 4), i % 2) for i in range(16)]
model = lambda: torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(16, 2))"""
    modules = modules_after(FIT.format(setup))
    assert "augforest_graph.domain" in modules
    assert not modules & {"torch_geometric", "augforest_graph.ops"}


def test_fitting_on_graphs_imports_no_image_library():
    setup = """
from augforest_graph import GIN
from torch_geometric.data import Data
from augforest.policy.domain import domain_named
domain_named("vision").recognises(1)
data = [Data(torch.rand(3, 2), torch.tensor([[0, 1], [1, 0]]), y=i % 2) for i in range(16)]
model = lambda: GIN(2, 2)"""
    modules = modules_after(FIT.format(setup))
    assert "augforest_vision.domain" in modules
    assert not modules & {"torchvision", "cv2", "kornia"}


def test_no_modules_import_each_other_in_a_cycle():
    """Imports inside functions and for type checkers count too."""
    graph = grimp.build_graph("augforest", cache_dir=None)
    imports = {
        module: graph.find_modules_directly_imported_by(module)
        for module in graph.modules - {"augforest"}  # The package's own names are lazy.
    }
    assert set(imports) <= set(TopologicalSorter(imports).static_order())
