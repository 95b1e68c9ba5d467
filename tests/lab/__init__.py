"""Real OpenZFS in throwaway QEMU guests, built from Debian's packages."""
