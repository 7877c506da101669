// What Node cannot do about users and files: start a process with supplementary groups, reach a file as another user,
// write an access control list, and make a named pipe.
#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { ACL_VERSION = 2, ACL_OWNER = 1, ACL_USER = 2, ACL_OWNING_GROUP = 4, ACL_MASK = 16, ACL_OTHERS = 32, ALL = 7 };

// Images log to /dev/stdout, and to open that a user needs the right to the pipe behind it. Such a pipe has no name, so
// only a process that holds it already can use that right.
static void share_pipe(int fd) {
  struct stat file;
  struct statfs system;
  if (fstatfs(fd, &system) < 0 || system.f_type != PIPEFS_MAGIC || fstat(fd, &file) < 0) return;
  fchmod(fd, file.st_mode | (fd == STDIN_FILENO ? S_IRGRP | S_IROTH : S_IWGRP | S_IWOTH));
}

// `ids` is UID GID GROUP...
bool user_become(const char *ids) {
  struct buffer groups = {0};
  char *rest;
  uid_t uid = (uid_t)strtoul(ids, &rest, 10);
  gid_t gid = (gid_t)strtoul(rest, &rest, 10);
  while (*rest == ' ') {
    if (!buffer_add(&groups, &(gid_t){(gid_t)strtoul(rest + 1, &rest, 10)}, sizeof gid)) return false;
  }
  for (int fd = 0; fd <= STDERR_FILENO; fd++) share_pipe(fd);
  if (setgroups(groups.size / sizeof gid, (gid_t *)groups.bytes) < 0 || setgid(gid) < 0 || setuid(uid) < 0) return false;
  // setuid clears the capabilities only of root, and we may hold some as another user. The ambient ones go with these.
  struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
  return uid == 0 || syscall(SYS_capset, &header, none) == 0;
}

static _Noreturn void run_as(const char *ids, const char *directory, char **command) {
  if (user_become(ids) && (!*directory || chdir(directory) == 0)) execvp(*command, command);
  _exit(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static bool connect_to(const char *path) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  if (strlen(path) >= sizeof address.sun_path) return errno = ENAMETOOLONG, false;
  strcpy(address.sun_path, path);
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
  return fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
}

static bool print_file(const char *path) {
  char bytes[PIPE_BUF];
  int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  ssize_t size = -1;
  while (fd >= 0 && (size = read(fd, bytes, sizeof bytes)) > 0) {
    if (write(STDOUT_FILENO, bytes, (size_t)size) != size) return false;
  }
  return size == 0;
}

// Exits with the errno. lib/io/as-user.ts runs this.
static _Noreturn void reach_as(const char *ids, const char *how, const char *path) {
  if (!user_become(ids)) _exit(errno);
  if (strcmp(how, "find") == 0) _exit(access(path, F_OK) == 0 ? 0 : errno);
  _exit((strcmp(how, "connect") == 0 ? connect_to(path) : print_file(path)) ? 0 : errno);
}

static void add_entry(struct buffer *list, uint16_t tag, uint16_t rights, uint32_t id) {
  if (!buffer_add(list, (uint16_t[]){tag, rights}, 2 * sizeof tag) || !buffer_add(list, &id, sizeof id)) _exit(1);
}

// Opens a directory to its owner and to these users, and to nobody else.
static _Noreturn void grant_access(const char *directory, char **uids) {
  struct buffer list = {0};
  if (!buffer_add(&list, &(uint32_t){ACL_VERSION}, sizeof(uint32_t))) _exit(1);
  add_entry(&list, ACL_OWNER, ALL, UINT32_MAX);
  for (; *uids; uids++) add_entry(&list, ACL_USER, ALL, (uint32_t)strtoul(*uids, NULL, 10));
  add_entry(&list, ACL_OWNING_GROUP, 0, UINT32_MAX);
  add_entry(&list, ACL_MASK, ALL, UINT32_MAX);
  add_entry(&list, ACL_OTHERS, 0, UINT32_MAX);
  _exit(setxattr(directory, "system.posix_acl_access", list.bytes, list.size, 0) < 0);
}

// The supervisor runs the executable with one of these names in argv[0]. Under any other name, this returns.
void user_run_tool(char **argv) {
  if (!argv[0] || !argv[1]) return;
  if (strcmp(argv[0], "epitaph:mkfifo") == 0) _exit(mkfifo(argv[1], S_IRUSR | S_IWUSR) < 0);
  if (!argv[2]) return;
  if (strcmp(argv[0], "epitaph:run-as") == 0 && argv[3]) run_as(argv[1], argv[2], argv + 3);
  if (strcmp(argv[0], "epitaph:reach-as") == 0 && argv[3]) reach_as(argv[1], argv[2], argv[3]);
  if (strcmp(argv[0], "epitaph:grant-access") == 0) grant_access(argv[1], argv + 2);
}
