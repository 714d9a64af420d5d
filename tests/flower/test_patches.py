import pytest

import fedmt
from fedmt.flower.patches import check_flower_version


@pytest.mark.parametrize("version", ["1.42.0", "1.48.0", "1.470.0"])
def test_another_flower_version_is_rejected_with_the_command_to_fix_it(version):
    with pytest.raises(fedmt.FedmtError, match=r"pip install 'flwr~=1\.47\.0'"):
        check_flower_version(version)
