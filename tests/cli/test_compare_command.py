import numpy as np
import pytest


@pytest.mark.parametrize("shape", ["", "--shape 8,12"])
def test_a_size_that_fits_another_type_names_the_flag(cli, shape):
    np.arange(96, dtype=np.float32).tofile("out.bin")
    np.arange(96, dtype=np.float16).tofile("half.bin")
    line = f"compare out.bin half.bin --dtype float {shape}"
    assert "--golden-dtype float16" in cli(line).err
    assert cli(f"{line} --golden-dtype float16").code == 0
