from kgml.cli import main

main()
