/* Prints what shunt_query says of an accelerated connection. Tests build it with an old shunt.h. */
#include <inttypes.h>
#include <netinet/in.h>
#include <shunt.h>
#include <stdio.h>
#include <unistd.h>

static int show(int fd)
{
    struct {
        struct shunt_info info;
        char beyond[256];
    } answer = {.beyond = ""};
    const struct shunt_info *info = &answer.info;
    int result = shunt_query(fd, &answer.info);

    printf("%s %s %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %d '%s'\n",
           shunt_path_name(info->send_path), shunt_path_name(info->receive_path), info->sent_tcp,
           info->sent_fast, info->received_tcp, info->received_fast, info->window > 0,
           info->reason);
    return result ||
           memcmp(answer.beyond, (char[sizeof answer.beyond]){0}, sizeof answer.beyond) != 0;
}

static void await_upgrade(int fd)
{
    struct shunt_info info;

    while (shunt_query(fd, &info) == 0 && !(info.send_path && info.receive_path))
        usleep(1000);
}

int main(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    int client = socket(AF_INET, SOCK_STREAM, 0);
    char bytes[1000] = "";

    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 1) ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) ||
        connect(client, (struct sockaddr *)&address, sizeof address))
        return 1;

    /* Nothing can upgrade before the accept. */
    if (send(client, bytes, 10, 0) != 10)
        return 1;

    int server = accept(listener, NULL, NULL);
    await_upgrade(client);
    await_upgrade(server);
    if (send(client, bytes, 200, 0) != 200 || recv(server, bytes, 210, MSG_WAITALL) != 210 ||
        send(server, bytes, 30, 0) != 30 || recv(client, bytes, 30, MSG_WAITALL) != 30)
        return 1;
    return show(client) || show(server) ||
           setsockopt(client, SOL_SOCKET, SO_RCVLOWAT, &(int){2}, sizeof(int)) || show(client);
}
