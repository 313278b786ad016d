"""The `.cloche` files of models and virtual sensors.

Each has a schema with its own version number. The schemas spell out their keys, so renaming a Python field does not
change a file. To change a schema, increase its version and migrate the earlier ones on loading.
"""
