"""Reading a union out of PyG's stores, and writing the edited one back.

`draft` leads the way through the other modules.
"""
