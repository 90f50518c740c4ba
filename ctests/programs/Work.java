import java.nio.ByteBuffer;
import java.util.stream.IntStream;
import java.util.zip.CRC32;
import java.util.zip.Deflater;

/** Uses native memory from several threads, while the JIT compiler does too, and starts a child. */
public class Work {
    static long digest(int seed) {
        CRC32 sum = new CRC32();
        for (int round = 1; round < 100; round++) {
            ByteBuffer input = ByteBuffer.allocateDirect(round * seed * 211);
            while (input.hasRemaining()) input.put((byte) (input.position() * seed % 97));
            Deflater deflater = new Deflater();
            deflater.setInput(input.flip());
            deflater.finish();
            byte[] output = new byte[1 << 16];
            sum.update(output, 0, deflater.deflate(output));
            deflater.end();
        }
        return sum.getValue();
    }

    public static void main(String[] arguments) throws Exception {
        IntStream.rangeClosed(1, 8).parallel().mapToLong(Work::digest).forEachOrdered(System.out::println);
        System.exit(new ProcessBuilder("echo", "child").inheritIO().start().waitFor());
    }
}
