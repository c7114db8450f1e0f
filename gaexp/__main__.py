from gaexp.cli import main

main()
