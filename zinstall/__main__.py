from zinstall.cli import main

main()
