// Runs a command in a console of its own, and closes that console when a line arrives on standard input.
// It exits with the command's status.
//
// Wine has no way to close a console. So this does what Windows then does: it calls CtrlRoutine on a new
// thread in each process that is attached to the console.

#include <stdio.h>
#include <windows.h>

static void send_close(DWORD pid) {
    const FARPROC routine = GetProcAddress(GetModuleHandleW(L"kernelbase"), "CtrlRoutine");
    HANDLE        process = OpenProcess(PROCESS_ALL_ACCESS, FALSE, pid);
    if (CreateRemoteThread(process, NULL, 0, (LPTHREAD_START_ROUTINE) routine, (void *) CTRL_CLOSE_EVENT, 0, NULL) == NULL) {
        ExitProcess(101);
    }
}

int wmain(int count, wchar_t ** arguments) {
    STARTUPINFOW startup = { .cb         = sizeof startup,
                             .dwFlags    = STARTF_USESTDHANDLES,
                             .hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE),
                             .hStdError  = GetStdHandle(STD_ERROR_HANDLE) };
    PROCESS_INFORMATION child;
    if (count != 2 || !CreateProcessW(NULL, arguments[1], NULL, NULL, TRUE, CREATE_NO_WINDOW, NULL, NULL, &startup, &child)) {
        return 100;
    }
    (void) getchar();

    DWORD attached[64];
    FreeConsole();
    const DWORD found = AttachConsole(child.dwProcessId) ? GetConsoleProcessList(attached, ARRAYSIZE(attached)) : 0;
    if (found == 0) {
        return 102;
    }
    FreeConsole();
    for (DWORD index = 0; index < found; index++) {
        if (attached[index] != GetCurrentProcessId()) {
            send_close(attached[index]);
        }
    }

    DWORD status = 103;
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &status);
    return (int) status;
}
