// Digests buffers on worker threads, in the thread pool and in a child process.
const { execFileSync } = require("child_process");
const { createHash } = require("crypto");
const { once } = require("events");
const { promisify } = require("util");
const { Worker, isMainThread, parentPort, workerData } = require("worker_threads");
const zlib = require("zlib");

async function digest(seed) {
  const parts = Array.from({ length: 3000 }, (_, i) => Buffer.alloc((i * seed * 37) % 9000, i));
  const packed = await promisify(zlib.gzip)(Buffer.concat(parts));
  return createHash("sha256").update(zlib.gunzipSync(packed)).digest("hex");
}

async function main() {
  const replies = [1, 2, 3].map((seed) => once(new Worker(__filename, { workerData: seed }), "message"));
  console.log(await Promise.all(replies), await digest(4));
  console.log(execFileSync(process.execPath, ["-p", "6 * 7"]).toString());
}

if (isMainThread) main();
else digest(workerData).then((result) => parentPort.postMessage(result));
