from pixelrl.cli.main import main

raise SystemExit(main())
