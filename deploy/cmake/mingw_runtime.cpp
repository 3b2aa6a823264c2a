// Compiled into each DLL of a MinGW build. Zig's linker would export these symbols of the C runtime too,
// and they would then clash with the copies in whatever links against the DLL.

asm(".section .drectve,\"yn\"\n"
    ".ascii \" -exclude-symbols:atexit,_CRT_INIT,__mingw_module_is_dll,___chkstk,__unw_getcontext,unw_getcontext\"\n"
    ".text\n");
