// Runs inside the traced program. Counters live in a shared file, so they outlast its exit.
// `settings` is defined by the line that tracer.py puts before this one.

const native = new CModule(`
#include <gum/guminterceptor.h>

void count (GumInvocationContext * call) {
  g_atomic_pointer_add (gum_invocation_context_get_listener_function_data (call), 1);
}

void record_exit (GumInvocationContext * call) {
  gsize * slot = gum_invocation_context_get_listener_function_data (call);
  *slot = 1 + ((gsize) gum_invocation_context_get_nth_argument (call, 0) & 255);
}
`);

const libc = (name, result, ...args) =>
  new NativeFunction(Module.getGlobalExportByName(name), result, args);
const O_RDWR = 2, PROT_READ_WRITE = 3, MAP_SHARED = 1;
const file = libc("open", "int", "pointer", "int")(Memory.allocUtf8String(settings.file), O_RDWR);
const slots = libc("mmap", "pointer", "pointer", "size_t", "int", "int", "int", "int64")(
  NULL, settings.bytes, PROT_READ_WRITE, MAP_SHARED, file, 0);
libc("close", "int", "int")(file);
if (slots.equals(ptr(-1))) throw new Error("cannot map the counters");

const hook = (address, action, slot) =>
  Interceptor.attach(address, { onEnter: action }, slots.add(8 * slot));

hook(Module.getGlobalExportByName("_exit"), native.record_exit, settings.exit_slot);
for (const name of ["execve", "posix_spawn", "posix_spawnp"]) {
  hook(Module.getGlobalExportByName(name), native.count, settings.exec_slot);
}

// At a mark no kernel is running, so the counters so far divide the run exactly.
const history = new File(settings.history, "a");
const watched = [];
const mark = (name) => () => {
  const counts = watched.map((slot) => [slot, slots.add(8 * slot).readU64().toNumber()]);
  history.write(JSON.stringify([name, counts.filter(([, count]) => count)]) + "\n");
  history.flush();
};

const listeners = new Map();
const main = Process.mainModule;
// Called for the modules that are loaded, and again for each back end that is loaded later.
Process.attachModuleObserver({
  onAdded(module) {
    const isSystem = settings.system_libraries.some((folder) => module.path.startsWith(folder));
    const isWanted = settings.modules ? new RegExp(settings.modules).test(module.name) : !isSystem;
    const isOurs = !module.path.startsWith("/") || /frida|memfd:/.test(module.name);
    if (!module.base.equals(main.base) && (!isWanted || isOurs)) return;

    const functions = module.enumerateSymbols().filter((symbol) =>
      !symbol.address.isNull() &&
      (symbol.type === "function" || symbol.section?.id.endsWith("__text")));
    send({
      module: module.name,
      stripped: functions.every((symbol) => symbol.isGlobal),
      functions: (functions.length ? functions : module.enumerateExports())
        .map((symbol) => [symbol.name, symbol.address.toString()]),
    });
    const attached = [];
    listeners.set(module.path, attached);
    recv(({ hooks, marks }) => {
      for (const [address, name] of marks) {
        attached.push(Interceptor.attach(ptr(address), { onEnter: mark(name) }));
      }
      for (const [address, slot] of hooks) {
        try {
          attached.push(hook(ptr(address), native.count, slot));
          watched.push(slot);
        } catch (error) {
          send({ unhooked: slot });
        }
      }
    }).wait();
    Interceptor.flush();
  },
  // ggml loads each back end to score it. The next may land on its addresses, which would look hooked.
  onRemoved(module) {
    for (const listener of listeners.get(module.path) ?? []) listener.detach();
    listeners.delete(module.path);
    Interceptor.flush();
  },
});
