// Stands in for libnvrtc: compiles a program with the host's compiler. Its "machine code" is the
// path of a shared library, kept in $MOCK_FOLDER. $MOCK_FLAGS says how it is to round.
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>
#include <unistd.h>

struct Program { std::string source, library; };
enum { SUCCESS = 0, COMPILATION_FAILED = 6 };

extern "C" {
int nvrtcGetNumSupportedArchs(int *count) { *count = 1; return SUCCESS; }
int nvrtcGetSupportedArchs(int *architectures) { architectures[0] = 90; return SUCCESS; }

int nvrtcCreateProgram(Program **program, const char *source, const char *, int,
                       const char *const *, const char *const *) {
    *program = new Program{source, ""};
    return SUCCESS;
}

int nvrtcCompileProgram(Program *program, int count, const char *const *options) {
    std::string flags = getenv("MOCK_FLAGS");
    for (int i = 0; i < count; i++)
        if (!strncmp(options[i], "-D", 2)) flags += std::string(" ") + options[i];
    std::string name = std::to_string(std::hash<std::string>()(flags + program->source));
    program->library = getenv("MOCK_FOLDER") + ("/" + name + ".so");
    if (access(program->library.c_str(), R_OK) == 0) return SUCCESS;

    std::string draft = name + "-" + std::to_string(getpid());
    std::ofstream(getenv("MOCK_FOLDER") + ("/" + draft + ".cpp"))
        << "#include \"device.h\"\n#include \"entry.h\"\n" << program->source
        << "#include \"entries.h\"\n";
    std::string command = "cd \"$MOCK_FOLDER\" && ${CXX:-c++} -std=c++17 -O2 -shared -fPIC "
                          "-I\"$MOCK_HEADERS\" " + flags + " " + draft + ".cpp -o " + draft
                          + ".so && mv " + draft + ".so " + name + ".so";
    return system(command.c_str()) == 0 ? SUCCESS : COMPILATION_FAILED;
}

int nvrtcGetProgramLogSize(Program *, size_t *size) { *size = 1; return SUCCESS; }
int nvrtcGetProgramLog(Program *, char *log) { *log = 0; return SUCCESS; }

int nvrtcGetCUBINSize(Program *program, size_t *size) {
    *size = program->library.size() + 1;
    return SUCCESS;
}

int nvrtcGetCUBIN(Program *program, char *image) {
    strcpy(image, program->library.c_str());
    return SUCCESS;
}

int nvrtcDestroyProgram(Program **program) { delete *program; return SUCCESS; }
}
