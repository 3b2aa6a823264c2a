// Poses as one of Android's programs, such as getprop: it prints the file that has its own path and `.txt`.

#include <stdio.h>

int main(int count, char ** arguments) {
    char path[4096];
    if (count < 1 || snprintf(path, sizeof path, "%s.txt", arguments[0]) < 0) {
        return 1;
    }
    FILE * file = fopen(path, "r");
    if (file == NULL) {
        return 1;
    }
    for (int byte = fgetc(file); byte != EOF; byte = fgetc(file)) {
        putchar(byte);
    }
    return fclose(file);
}
