"""The offline-lowrank command."""
