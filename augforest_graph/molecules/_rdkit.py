"""RDKit, or the way to install it."""

try:
    from rdkit import Chem, rdBase
except ImportError as error:
    raise ImportError('molecules need RDKit: pip install "augforest[molecules]"') from error

__all__ = ["Chem", "rdBase"]
