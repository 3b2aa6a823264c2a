// A plugin for qemu, which writes each block of code that runs to standard output, as one word: its address
// above 16 bits of its count of instructions. Debian has no header for plugins, so their API is declared here.

#include <stdint.h>
#include <stdio.h>

struct block;
uint64_t qemu_plugin_tb_vaddr(const struct block *);
size_t   qemu_plugin_tb_n_insns(const struct block *);
void     qemu_plugin_register_vcpu_tb_exec_cb(struct block *, void (*)(unsigned, void *), int flags, void *);
void     qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*)(uint64_t, struct block *));
void     qemu_plugin_register_atexit_cb(uint64_t id, void (*)(uint64_t, void *), void *);

int qemu_plugin_version = 1;

static void on_run([[maybe_unused]] unsigned cpu, void * word) {
    fwrite((const void *) &word, sizeof(uint64_t), 1, stdout);
}

static void on_translation([[maybe_unused]] uint64_t id, struct block * block) {
    const uintptr_t word = qemu_plugin_tb_vaddr(block) << 16U | qemu_plugin_tb_n_insns(block);
    qemu_plugin_register_vcpu_tb_exec_cb(block, on_run, 0, (void *) word);  // NOLINT(performance-no-int-to-ptr)
}

static void on_end([[maybe_unused]] uint64_t id, [[maybe_unused]] void * data) {
    fflush(stdout);
}

int qemu_plugin_install(uint64_t id) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_atexit_cb(id, on_end, NULL);
    return 0;
}
