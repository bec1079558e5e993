import subprocess
import sys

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
    assert "augforest_vision.transform" in modules
    unwanted = {"augforest.search", "augforest.training", "torch_geometric", "kornia", "sklearn"}
    assert not modules & unwanted


def test_asking_the_image_domain_about_a_sample_imports_no_image_library():
    modules = modules_after(
        "from augforest.domains import domain_named\ndomain_named('vision').recognises(1)"
    )
    assert "augforest_vision.domain" in modules
    assert not modules & {"torchvision", "cv2", "kornia"}
