"""A copy starts without the libraries that take longer to load than a small one takes."""

from tests.support.fakes.computer import write_files


def test_a_copy_of_plain_files_loads_no_library_but_click(zinstall, scratch):
    write_files(scratch, {"source/file": "text", "source/folder/file": "text"})
    output = zinstall("copy", scratch / "source", scratch / "target", PYTHONPROFILEIMPORTTIME="1")
    lines = (line for line in output.splitlines() if line.startswith("import time:"))
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "zinstall.transfer.filling" in loaded
    assert not loaded & {"pydantic", "pydantic_core", "sh", "psutil"}
    assert (scratch / "target/folder/file").read_text() == "text"
