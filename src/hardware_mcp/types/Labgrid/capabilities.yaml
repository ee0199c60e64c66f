# The coordinator has `address`, `reservations` and the actions of the category admin. A place has all but those actions.
properties:
  power: {type: boolean, access: get_set, group: power, timeout_ms: 60000, description: It has a reading only under a lease.}
  holder: {type: string, access: get, description: Empty if it is free.}
  address: {type: string, access: get, description: "The coordinator's, for `labgrid-client -x`."}
  reservations: {type: string, access: get, description: Who is queueing in labgrid.}
  console: {type: string, access: get, description: "The id under which `view` shows the latest lease's console, as it grows."}
  forwards: {type: string, access: get}
  flashes_left: {type: integer, access: get, initial: 3, description: How many more flashes may fail before an operator is needed.}
  unread: {type: string, access: get, description: The logs that must be read before the next flash.}

actions:
  cycle:
    description: Switch off, wait, and switch on.
    group: power
    parameters:
      delay_s: {type: number, unit: s, default: 2}
    effects: {power: true}
    timeout_ms: 180000
  boot:
    description: Cycle the power, and wait for the console to show that the board is up.
    group: power
    parameters:
      pattern: {type: string, description: A regular expression in RE2's syntax.}
      fail_pattern: {type: string, optional: true, description: "If this comes first, the boot has failed."}
      timeout_s: {type: number, unit: s, default: 120}
      delay_s: {type: number, unit: s, default: 2}
    effects: {power: true}
    timeout_ms: 1800000
  transition:
    description: Have the environment's strategy bring the board into any of its states. A transition may flash.
    group: power
    require_operator: true
    parameters:
      state: {type: string}
    timeout_ms: 900000
  get_io:
    description: Read a digital output.
    group: io
    parameters:
      name: {type: string, optional: true, description: Needed where the place has several.}
    timeout_ms: 60000
  set_io:
    description: Set a digital output.
    group: io
    parameters:
      value: {type: boolean}
      name: {type: string, optional: true}
    reversible: true
    timeout_ms: 60000
  get_sd_mux:
    description: Read which side has the SD card.
    group: mux
    parameters:
      name: {type: string, optional: true}
    timeout_ms: 60000
  set_sd_mux:
    description: Give the SD card to the board or to the exporter.
    group: mux
    parameters:
      mode: {type: string, enum: [dut, host, "off"]}
      name: {type: string, optional: true}
    reversible: true
    timeout_ms: 60000
  set_usb_mux:
    description: Connect the USB mux's ports.
    group: mux
    parameters:
      links: {type: string, enum: ["off", dut-device, host-dut, host-device, host-dut+host-device]}
      name: {type: string, optional: true}
    reversible: true
    timeout_ms: 60000

  console_open:
    description: Record the console again, or another one. A lease opens it by itself.
    group: console
    parameters:
      name: {type: string, optional: true}
    timeout_ms: 60000
  console_read:
    description: A page of the console, and the cursor after it.
    group: console
    concurrent: true
    parameters:
      cursor: {type: integer, default: 0, description: In bytes. A negative one counts from the end.}
  console_wait:
    description: Wait for a pattern to appear on the console.
    group: console
    concurrent: true
    parameters:
      pattern: {type: string, description: A regular expression in RE2's syntax.}
      fail_pattern: {type: string, optional: true}
      timeout_s: {type: number, unit: s, default: 30}
      cursor: {type: integer, optional: true, description: "The default is the last power-on, send or match."}
    timeout_ms: 1800000
  console_send:
    description: Type on the console.
    group: console
    category: shell
    parameters:
      text: {type: string, default: "", max_length: 4000}
      enter: {type: boolean, default: true}
      control: {type: string, optional: true, max_length: 1, description: "In place of Enter: c for Ctrl-C."}
    timeout_ms: 60000
  console_close:
    description: Stop recording, and keep the console so far as an artifact.
    group: console
    timeout_ms: 60000

  ssh:
    description: Run a command on the board. The result has its exit_code, stdout and stderr.
    group: ssh
    category: shell
    parameters:
      command: {type: string, max_length: 8000}
      timeout_s: {type: number, unit: s, default: 60}
    timeout_ms: 3600000
  put_file:
    description: Copy a file to the board.
    group: ssh
    category: shell
    parameters:
      file: {type: file}
      path: {type: string, max_length: 1024}
    timeout_ms: 1800000
  get_file:
    description: Copy a file from the board into an artifact.
    group: ssh
    category: shell
    parameters:
      path: {type: string, max_length: 1024}
    timeout_ms: 1800000
  forward:
    description: Make a port of the board reachable on the daemon's loopback, until it is switched off or released.
    group: ssh
    category: shell
    parameters:
      port: {type: integer}
    timeout_ms: 60000
  forward_remote:
    description: Let the board reach a port on the daemon's loopback.
    group: ssh
    category: shell
    require_operator: true
    parameters:
      port: {type: integer, description: On the board.}
      local_port: {type: integer}
    timeout_ms: 60000
  forward_close:
    description: End a forward.
    group: ssh
    category: shell
    parameters:
      port: {type: integer, description: On the board.}
    timeout_ms: 60000

  flash:
    description: Write an image with one of labgrid's flash drivers.
    group: flash
    category: flash
    interruptible: false
    side_effects: Overwrites the board's firmware. A wrong image can leave it unable to start.
    parameters:
      image: {type: file}
      method: {type: string, enum: [dfu, fastboot, bootstrap, usb_storage, script]}
      part: {type: string, optional: true, max_length: 64, description: "DFU's alternate setting, or the partition."}
    preconditions:
      - require: unread == ""
        hint: The last flash or boot failed. Invoke flash_log and console_read, each to its end, and find out why.
      - require: flashes_left > 0
        hint: Too many flashes in a row have failed. Invoke allow_flashing, which an operator must approve.
    timeout_ms: 3600000
  flash_log:
    description: A page of the latest flash's log, also while it runs.
    group: flash
    concurrent: true
    parameters:
      cursor: {type: integer, default: 0, description: In bytes. A negative one counts from the end.}
  allow_flashing:
    description: Start the count of failed flashes again.
    group: flash
    require_operator: true

  add_place:
    description: Add a place to the coordinator.
    group: metadata
    category: admin
    parameters:
      place: {type: string}
  set_tag:
    description: Set a place's tag. An empty value removes it.
    group: metadata
    category: admin
    parameters:
      place: {type: string}
      key: {type: string}
      value: {type: string}
  set_comment:
    description: Set a place's comment.
    group: metadata
    category: admin
    parameters:
      place: {type: string}
      comment: {type: string}
  add_alias:
    description: Give a place another name for labgrid-client.
    group: metadata
    category: admin
    parameters:
      place: {type: string}
      alias: {type: string}
  delete_alias:
    description: Remove such a name.
    group: metadata
    category: admin
    parameters:
      place: {type: string}
      alias: {type: string}
  add_match:
    description: Give a free place the resources that match.
    group: metadata
    category: admin
    parameters:
      place: {type: string}
      pattern: {type: string, description: "exporter/group/class, and perhaps /name."}
      rename: {type: string, optional: true}
  delete_match:
    description: Take a match from a free place.
    group: place_delete
    category: admin
    parameters:
      place: {type: string}
      pattern: {type: string}
  delete_place:
    description: Delete a free place, for everybody.
    group: place_delete
    category: admin
    parameters:
      place: {type: string}
