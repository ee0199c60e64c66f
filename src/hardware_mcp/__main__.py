import sys

from hardware_mcp.cli import main

sys.exit(main())
