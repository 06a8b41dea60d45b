from wildmatch.cli.app import main

main()
