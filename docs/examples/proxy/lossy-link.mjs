// A network that loses the first response: the request arrives, and the caller sees a reset.
//
//   node lossy-link.mjs [PORT [TARGET_PORT]]
import { connect, createServer } from "node:net";

const [port = 7403, targetPort = 7402] = process.argv.slice(2);
let connections = 0;

const link = createServer((caller) => {
  const target = connect(targetPort, "127.0.0.1");
  caller.on("error", () => target.destroy());
  target.on("error", () => caller.destroy());
  caller.pipe(target);
  if (++connections > 1) {
    target.pipe(caller);
    return;
  }
  target.once("data", () => {
    console.log("dropped a response");
    caller.resetAndDestroy();
    target.destroy();
  });
});
link.listen(port, "127.0.0.1", () => console.log(`listening on 127.0.0.1:${link.address().port}`));
