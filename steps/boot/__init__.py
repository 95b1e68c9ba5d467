"""Setting up and inspecting a system's GRUB, firmware entries and initramfs."""
