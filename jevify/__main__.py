from jevify.cli import main

main()
