"""Our own files: written whole or not at all, and checked when they are read."""

from purrceptron.storage.atomic import replacing
from purrceptron.storage.container import StoredFile, kind_of, read_file
from purrceptron.storage.writing import check_writable, write_file

__all__ = ["StoredFile", "check_writable", "kind_of", "read_file", "replacing", "write_file"]
