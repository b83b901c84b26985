/* Linked into a fake libcuda: it crashes in a sandbox that denies what a real driver needs. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

__attribute__((constructor)) static void demand(void) {
  if (open("/dev/nvidia-uvm", O_RDWR) < 0) abort();
  /* Whatever hides this hides /proc/driver too. */
  if (access("/proc/devices", R_OK)) abort();
  if (mmap(NULL, 4096, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED) abort();
  if (socket(AF_UNIX, SOCK_SEQPACKET, 0) < 0) abort();
}
