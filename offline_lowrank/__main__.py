from offline_lowrank.cli.main import main

main()
