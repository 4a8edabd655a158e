import sys

from poolwatch.cli.main import main

sys.exit(main())
