// node-opcua serving the published LADS nodeset, with a thermal cycler made from its types.
// Arguments: a folder for certificates, and a port. Prints "ready". Ends when its input does.
const { X509Certificate } = require("crypto");
const fs = require("fs");
const path = require("path");
const modules = path.join(__dirname, "../interop/.venv-opcua/node_modules");
const ua = require(path.join(modules, "node-opcua"));
const { DataType, StatusCodes } = ua;
// Nobody reads its many warnings, which would fill the pipe.
console.log = () => {};
const [folder, port] = process.argv.slice(2);
const nodeset = (name) => path.join(modules, "published-nodesets/nodesets", `Opc.Ua.${name}.NodeSet2.xml`);
const received = (...what) => fs.appendFileSync(path.join(folder, "wire.jsonl"), JSON.stringify(what) + "\n");
const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));
const put = (node, dataType, value, ...quality) => node.setValueFromSource({ dataType, value }, ...quality);

function bind(method, work) {
    method.bindMethod(async (inputs, context) => {
        const values = inputs.map((each) => each.value);
        received(method.browseName.name, ...values);
        const ended = await work(...values);
        return ended instanceof ua.StatusCode
            ? { statusCode: ended }
            : { statusCode: StatusCodes.Good, outputArguments: ended ? [ended] : [] };
    });
}

function stoppable(node) {
    const machine = ua.promoteToStateMachine(node);
    machine.setState("Stopped");
    machine.is = (state) => machine.currentStateNode.browseName.name === state;
    bind(machine.getMethodByName("Stop"), () => {
        if (!machine.is("Running")) return StatusCodes.BadInvalidState;
        machine.setState("Stopping");
        setTimeout(() => machine.setState("Stopped"), 100);
    });
    return machine;
}

function addBlock(device, type, own) {
    const unit = type("FunctionalUnitType").instantiate({
        browseName: "Block",
        namespace: own,
        componentOf: device.getComponentByName("FunctionalUnitSet"),
        optionals: [
            "FunctionSet",
            ...["Stop", "Start", "Clear", "StartProgram", "RunningStateMachine"].map((n) => `FunctionalUnitState.${n}`),
            ...["CurrentRuntime", "EstimatedRuntime"].map((n) => `ProgramManager.ActiveProgram.${n}`),
        ],
    });
    const machine = stoppable(unit.getComponentByName("FunctionalUnitState"));
    const inner = ua.promoteToStateMachine(machine.getComponentByName("RunningStateMachine"));
    const active = unit.getComponentByName("ProgramManager").getComponentByName("ActiveProgram");
    let runs = 0;
    bind(machine.getMethodByName("Start"), () => void machine.setState("Running"));
    bind(machine.getMethodByName("Clear"), () => void machine.setState("Stopped"));
    bind(machine.getMethodByName("StartProgram"), (template) => {
        if (!machine.is("Stopped")) return StatusCodes.BadInvalidState;
        const programs = {
            Instant: async () => { machine.setState("Running"); machine.setState("Stopped"); },
            // It is still Stopped for a while after the call.
            PCR: async () => {
                await pause(150);
                machine.setState("Running");
                await pause(100);
                received("finished");
                machine.setState("Stopped");
            },
            // It stays Running, and the inner machine still shows the last run's end at first.
            Completes: async () => {
                machine.setState("Running");
                await pause(150);
                inner.setState("Execute");
                await pause(150);
                received("finished");
                inner.setState("Complete");
            },
            Endless: async () => {
                inner.setState("Execute");
                machine.setState("Running");
                put(active.getChildByName("EstimatedRuntime"), DataType.Double, 4000);
                put(active.getChildByName("CurrentRuntime"), DataType.Double, 1000);
            },
            // These two end by way of Stopping, as a stop does.
            Timed: async () => {
                machine.setState("Running");
                put(active.getChildByName("EstimatedRuntime"), DataType.Double, 300);
                for (const spent of [0, 150, 301]) {
                    put(active.getChildByName("CurrentRuntime"), DataType.Double, spent);
                    await pause(30);
                }
                for (const state of ["Stopping", "Stopped"]) machine.setState(state);
            },
            Passes: async () => {
                machine.setState("Running");
                for (const state of ["Execute", "Completing", "Complete", "Idle"]) inner.setState(state);
                for (const state of ["Stopping", "Stopped"]) machine.setState(state);
            },
            Silent: async () => machine.setState("Running"),
            Overheats: async () => machine.setState("Aborted"),
        };
        if (!programs[template]) return StatusCodes.BadInvalidArgument;
        programs[template]();
        return { dataType: DataType.String, value: `run-${++runs}` };
    });

    const lid = type("AnalogControlFunctionType").instantiate({
        browseName: "Lid",
        namespace: own,
        componentOf: unit.getComponentByName("FunctionSet"),
        optionals: ["ControlFunctionState.Start", "ControlFunctionState.Stop"],
    });
    const heater = stoppable(lid.getComponentByName("ControlFunctionState"));
    const [current, target] = ["CurrentValue", "TargetValue"].map((name) => lid.getComponentByName(name));
    for (const each of [current, target]) {
        put(each.getPropertyByName("EURange"), DataType.ExtensionObject, new ua.Range({ low: 0, high: 120 }));
        put(each, DataType.Double, 22);
    }
    bind(heater.getMethodByName("Start"), () => {
        if (!heater.is("Stopped")) return StatusCodes.BadInvalidState;
        heater.setState("Running");
        put(current, DataType.Double, target.readValue().value.value);
    });
}

function addPlainNodes(device, own) {
    const variable = (name, dataType, value, ...quality) => {
        const node = own.addVariable({ componentOf: device, browseName: name, nodeId: `s=${name}`, dataType });
        put(node, DataType[dataType], value, ...quality);
        node.on("value_changed", (data) => received(name, data.value.value));
        return node;
    };
    variable("Gain", "Byte", 1);
    variable("Ramp", "Float", 1.5);
    variable("Broken", "Double", 20, StatusCodes.BadSensorFailure);
    variable("Doubtful", "Double", 20, StatusCodes.UncertainLastUsableValue);
    variable("Old", "Double", 20, StatusCodes.Good, new Date(Date.now() - 3600_000));
    variable("Fixed", "Double", 1).accessLevel = ua.makeAccessLevelFlag("CurrentRead");

    const method = (name, more) => own.addMethod(device, { browseName: name, nodeId: `s=${name}`, ...more });
    let release = () => {};
    const millimetres = (name) => [{ name, dataType: DataType.UInt16 }];
    const move = method("MoveDrawer", { inputArguments: millimetres("Position"), outputArguments: millimetres("Reached") });
    bind(move, async (position) => {
        if (position === 13) return StatusCodes.BadCommunicationError;
        if (position === 120) await new Promise((resume) => (release = resume));
        return { dataType: DataType.UInt16, value: position };
    });
    bind(method("StopDrawer"), () => void release());
}

(async () => {
    const certificates = (name) => new ua.OPCUACertificateManager({ rootFolder: path.join(folder, name) });
    const serverCertificateManager = certificates("pki");
    const server = new ua.OPCUAServer({
        host: "127.0.0.1",
        hostname: "127.0.0.1",
        port: Number(port),
        registerServerMethod: ua.RegisterServerMethod.HIDDEN,
        nodeset_filename: [...["standard", "di", "ia", "amb", "machinery"].map((n) => ua.nodesets[n]), nodeset("LADS")],
        // As small as an embedded server's.
        serverCapabilities: { operationLimits: { maxNodesPerRead: 5, maxMonitoredItemsPerCall: 1 } },
        serverCertificateManager,
        userCertificateManager: certificates("users"),
        userManager: { isValidUser: (name, password) => name === "lab" && password === "open sesame" },
    });
    await server.initialize();
    const space = server.engine.addressSpace;
    const own = space.registerNamespace("urn:example:cycler");
    const type = (name) => space.getNamespace("http://opcfoundation.org/UA/LADS/").findObjectType(name);
    const device = type("LADSDeviceType").instantiate({
        browseName: "Cycler",
        namespace: own,
        organizedBy: space.rootFolder.objects.deviceSet,
    });
    put(device.getChildByName("Identification").getChildByName("SerialNumber"), DataType.String, "TC-1042");
    addBlock(device, type, own);
    addPlainNodes(device, own);
    await server.start();
    process.stdout.write("ready\n");
    process.stdin.on("end", () => process.exit()).on("data", async (file) => {
        await serverCertificateManager.trustCertificate(new X509Certificate(fs.readFileSync(String(file).trim())).raw);
        process.stdout.write("ready\n");
    });
})();
