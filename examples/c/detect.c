// Lists the objects in a photo, through the C API: detect_c MODEL PHOTO [KEY VALUE]...
#include <clarinet/clarinet.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc < 3) return fputs("usage: detect_c MODEL PHOTO [KEY VALUE]...\n", stderr), 2;
  clarinet_model* model = nullptr;
  clarinet_detector* detector = nullptr;
  clarinet_detection found[100];
  size_t count = 0;
  const int failed = clarinet_model_open(argv[1], nullptr, &model) ||
                     clarinet_detector_create(model, (clarinet_options)(argv + 3), &detector) ||
                     clarinet_detect_file(detector, argv[2], found, sizeof found / sizeof found[0], &count);
  if (failed) fprintf(stderr, "%s\n", clarinet_last_error());
  for (size_t i = 0; i < count; ++i) {
    const char* name = clarinet_model_class_name(model, found[i].label);
    printf("%s %.2f at %.0f, %.0f\n", name ? name : "object", found[i].score, found[i].x1, found[i].y1);
  }
  clarinet_detector_release(detector);
  clarinet_model_release(model);
  return failed;
}
