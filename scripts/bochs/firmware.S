// The emulated machine's whole firmware. Bochs has put the kernel and the initramfs in memory, so
// all that is left is to enter the kernel by the PVH protocol: flat 32-bit segments, and ebx
// pointing at a start_info. That skips the BIOS, the boot loader and the decompression.
//
// The caller defines IMAGE_START, KERNEL_ENTRY, INITRAMFS_START, INITRAMFS_BYTES, MEMORY_BYTES and
// COMMAND_LINE.

#define ROM_BYTES 0x10000
#define ADDRESS(label) (0x100000 - ROM_BYTES + label - rom)
#define BOCHS_BLOCK_BYTES 0x20000

        .code16
rom:    lgdtl   %cs:gdt_pointer - rom
        mov     %cr0, %eax
        and     $~0x60000000, %eax      // caches on
        or      $1, %eax                // protected mode
        mov     %eax, %cr0
        ljmpl   $8, $ADDRESS(protected)

        .code32
protected:
        mov     $16, %eax
        mov     %eax, %ds
        mov     %eax, %es
        mov     %eax, %ss

        // Bochs 2.7 hands out its memory in blocks, in the order of first use, but loads an image
        // as if they were consecutive. Touching them in order makes that true.
        mov     $IMAGE_START, %esi
1:      mov     (%esi), %eax
        add     $BOCHS_BLOCK_BYTES, %esi
        cmp     $MEMORY_BYTES, %esi
        jb      1b

        mov     $ADDRESS(start_info), %ebx
        mov     $KERNEL_ENTRY, %eax
        jmp     *%eax

        .balign 8
gdt:    .quad   0, 0x00cf9b000000ffff, 0x00cf93000000ffff  // none, code, data
gdt_pointer:
        .word   gdt_pointer - gdt - 1
        .long   ADDRESS(gdt)

        .balign 8
start_info:
        .long   0x336ec578, 1, 0, 1     // magic, version, flags, modules
        .quad   ADDRESS(initramfs), ADDRESS(command_line), 0, ADDRESS(memory_map)
        .long   2, 0                    // entries in the memory map
initramfs:
        .quad   INITRAMFS_START, INITRAMFS_BYTES, 0, 0
memory_map:                             // start, size, 1 for RAM
        .quad   0, 0x9f000, 1
        .quad   0x100000, MEMORY_BYTES - 0x100000, 1
command_line:
        .asciz  COMMAND_LINE

        .code16
        .org    ROM_BYTES - 16          // where the processor starts
        ljmp    $ADDRESS(rom) >> 4, $0
        .org    ROM_BYTES
