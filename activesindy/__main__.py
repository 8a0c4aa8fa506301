from activesindy.cli import main

raise SystemExit(main())
