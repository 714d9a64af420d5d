import sys

from fedmt.cli.main import main

sys.exit(main())
