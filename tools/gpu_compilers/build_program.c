// Builds a file of dump_kernels on the first device, and prints the private memory that its kernel takes.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <fcntl.h>
#include <stdio.h>

// Mesa's stand-in for Mali's kernel driver cannot export a fence, which a kernel with constants needs.
__attribute__((visibility("default"))) int drmSyncobjExportSyncFile(int device, unsigned handle, int* file) {
  (void)device, (void)handle;
  *file = open("/dev/null", O_RDWR);
  return 0;
}

int main(int argc, char** argv) {
  static char text[1 << 20], options[256], log[1 << 16];
  FILE* file = argc == 2 ? fopen(argv[1], "r") : nullptr;
  if (!file || fread(text, 1, sizeof text - 1, file) == 0)
    return fputs("usage: build_program FILE\n", stderr), 2;
  sscanf(text, "//%255[^\n]", options);
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  if (clGetPlatformIDs(1, &platform, nullptr) ||
      clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr))
    return fputs("found no device, expected one\n", stderr), 2;
  const char* source = text;
  cl_program program = clCreateProgramWithSource(
      clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr), 1, &source, nullptr, nullptr);
  cl_kernel kernel = nullptr;
  if (clBuildProgram(program, 1, &device, options, nullptr, nullptr) ||
      clCreateKernelsInProgram(program, 1, &kernel, nullptr)) {
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, nullptr);
    return fputs(log, stderr), 1;
  }
  cl_ulong bytes = 0;
  clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_PRIVATE_MEM_SIZE, sizeof bytes, &bytes, nullptr);
  printf("private bytes: %lu\n", (unsigned long)bytes);
  return 0;
}
