from pcwt.cli import main

main()
