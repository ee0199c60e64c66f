"""A Modbus server of the C library libmodbus, with 100 of each kind of register: `tcp`, or `rtu FD`."""

import ctypes
import ctypes.util
import socket
import sys

library = ctypes.CDLL(ctypes.util.find_library("modbus"))
for maker in (library.modbus_new_tcp, library.modbus_new_rtu, library.modbus_mapping_new):
    maker.restype = ctypes.c_void_p
registers = ctypes.c_void_p(library.modbus_mapping_new(100, 100, 100, 100))

if sys.argv[1] == "tcp":
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    context = ctypes.c_void_p(library.modbus_new_tcp(b"127.0.0.1", 0))
    connection, _ = listener.accept()
    library.modbus_set_socket(context, connection.fileno())
else:
    context = ctypes.c_void_p(library.modbus_new_rtu(b"unused", 115200, ctypes.c_char(b"N"), 8, 1))
    library.modbus_set_slave(context, 1)
    library.modbus_set_socket(context, int(sys.argv[2]))
    print(0, flush=True)

request = ctypes.create_string_buffer(260)
while (length := library.modbus_receive(context, request)) >= 0:
    if length:
        library.modbus_reply(context, request, length, registers)
