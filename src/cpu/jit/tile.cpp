#include "core/index.hpp"
#include "cpu/jit/assembler.hpp"
#include "cpu/jit/generate.hpp"

namespace faltung::detail {
namespace {

constexpr int kCacheLine = 64;

class TileEmitter : public Assembler {
 public:
  TileEmitter(const TileSpec& spec, Isa isa)
      : Assembler(isa), spec_(spec), vectors_(static_cast<int>(ceil_div(spec.columns, lanes()))) {
    std::array<Label, kMaxTileRows + 1> tiles;
    Label next;
    Label few;
    Label done;

    enter({columns_of(vectors_ - 1)});
    sub(rsp, kFrame);
    mov(row_, arg(offsetof(TileCall, rows)));
    mov(ahead_, arg(offsetof(TileCall, prefetch)));
    mov(depth_, arg(offsetof(TileCall, row_count)));
    mov(rows_left_, depth_);
    imul(depth_, arg(offsetof(TileCall, segment_count)), sizeof(TileSegment));
    add(depth_, arg(offsetof(TileCall, segments)));
    mov(segments_end_, depth_);

    // As next_tile_rows does.
    L(next);
    mov(depth_, rows_left_);
    cmp(depth_, 2 * spec.rows);
    jge(tiles[spec.rows]);
    cmp(depth_, spec.rows);
    jle(few);
    inc(depth_);
    shr(depth_, 1);
    L(few);
    for (int rows = spec.rows; rows > 0; --rows) {
      cmp(depth_, rows);
      je(tiles[rows]);
    }
    jmp(done);

    for (int rows = spec.rows; rows > 0; --rows) {
      L(tiles[rows]);
      begin_tile(rows);
      multiply(rows);
      add_start(rows);
      store_tile(rows);
      add(row_, rows * sizeof(TileRow));
      sub(rows_left_, rows);
      jmp(next);
    }

    L(done);
    mov(arg(offsetof(TileCall, prefetch)), ahead_);
    add(rsp, kFrame);
    leave();
  }

 private:
  static constexpr int kFrame = 16;

  Vector sum(int row, int v) const { return vec(row * vectors_ + v); }
  int columns_of(int v) const { return std::min(lanes(), spec_.columns - v * lanes()); }

  // Points a_[r] at row r of the array at `base` in the call, by the row's offset at `field`.
  void point_rows(int rows, std::size_t base, std::size_t field) {
    mov(b_, arg(base));
    for (int r = 0; r < rows; ++r) {
      mov(a_[r], qword[row_ + r * sizeof(TileRow) + field]);
      lea(a_[r], ptr[b_ + a_[r] * kFloat]);
    }
  }

  template <class Emit>
  void for_each_sum(int rows, Emit emit) {
    for (int r = 0; r < rows; ++r) {
      for (int v = 0; v < vectors_; ++v) emit(sum(r, v), a_[r] + v * vector_bytes(), v);
    }
  }

  void begin_tile(int rows) {
    // Rows of the output lie too far apart for the processor to foresee.
    Label unfinished;
    cmp(arg(offsetof(TileCall, c)), 0);
    je(unfinished);
    point_rows(rows, offsetof(TileCall, c), offsetof(TileRow, c));
    for (int r = 0; r < rows; ++r) {
      for (int at = 0; at < spec_.columns * kFloat; at += kCacheLine) prefetcht0(ptr[a_[r] + at]);
    }
    L(unfinished);
    point_rows(rows, offsetof(TileCall, a), offsetof(TileRow, a));
    for_each_sum(rows, [&](const Vector& s, const Place&, int) { zero(s); });
  }

  void multiply(int rows) {
    Label segment;
    Label test;
    mov(segment_, arg(offsetof(TileCall, segments)));
    jmp(test);

    L(segment);
    mov(k_, qword[segment_ + offsetof(TileSegment, a)]);
    imul(b_, qword[segment_ + offsetof(TileSegment, b)], spec_.b_step * kFloat);
    add(b_, arg(offsetof(TileCall, b)));
    mov(depth_, qword[segment_ + offsetof(TileSegment, depth)]);
    // Tiles of one or two rows wait on latency anyway; not unrolling them shortens planning.
    if (rows > 2) terms_loop(rows, kTileUnroll);
    terms_loop(rows, 1);
    add(segment_, sizeof(TileSegment));

    L(test);
    cmp(segment_, segments_end_);
    jne(segment);
  }

  // Consumes the segment's depth for as long as `unroll` terms are left.
  void terms_loop(int rows, int unroll) {
    Label loop;
    Label done;
    cmp(depth_, unroll);
    jl(done);
    L(loop);
    for (int k = 0; k < unroll; ++k) term(rows, k);
    if (unroll == kTileUnroll) {
      for (int line = 0; line < tile_prefetch_lines(spec_.columns); ++line) {
        prefetcht1(ptr[ahead_ + line * kCacheLine]);
      }
      add(ahead_, arg(offsetof(TileCall, prefetch_step)));
    }
    add(k_, unroll * spec_.a_step);
    add(b_, unroll * spec_.b_step * kFloat);
    sub(depth_, unroll);
    cmp(depth_, unroll);
    jge(loop);
    L(done);
  }

  void term(int rows, int k) {
    for (int v = 0; v < vectors_; ++v) {
      vmovups(spare(1 + v), ptr[b_ + k * spec_.b_step * kFloat + v * vector_bytes()]);
    }
    for (int r = 0; r < rows; ++r) {
      vbroadcastss(spare(0), ptr[a_[r] + k_ * kFloat + k * spec_.a_step * kFloat]);
      for (int v = 0; v < vectors_; ++v) vfmadd231ps(sum(r, v), spare(1 + v), spare(0));
    }
  }

  void add_start(int rows) {
    Label sums;
    Label done;
    cmp(arg(offsetof(TileCall, start)), static_cast<int>(TileStart::bias));
    jl(done);
    jg(sums);
    add_bias(rows);
    jmp(done);
    L(sums);
    point_rows(rows, offsetof(TileCall, sums), offsetof(TileRow, sums));
    for_each_sum(rows, [&](const Vector& s, const Place& at, int) { vaddps(s, s, ptr[at]); });
    L(done);
  }

  void add_bias(int rows) {
    mov(b_, arg(offsetof(TileCall, bias)));
    if (spec_.bias_per_row) {
      mov(k_, arg(offsetof(TileCall, row_count)));
      sub(k_, rows_left_);
      for (int r = 0; r < rows; ++r) {
        vbroadcastss(spare(0), ptr[b_ + k_ * kFloat + r * kFloat]);
        for (int v = 0; v < vectors_; ++v) vaddps(sum(r, v), sum(r, v), spare(0));
      }
    } else {
      for (int v = 0; v < vectors_; ++v) vmovups(spare(v), ptr[b_ + v * vector_bytes()]);
      for_each_sum(rows, [&](const Vector& s, const Place&, int v) { vaddps(s, s, spare(v)); });
    }
  }

  void store_tile(int rows) {
    Label finished;
    Label done;
    cmp(arg(offsetof(TileCall, c)), 0);
    jne(finished);
    point_rows(rows, offsetof(TileCall, sums), offsetof(TileRow, sums));
    for_each_sum(rows, [&](const Vector& s, const Place& at, int) { vmovups(ptr[at], s); });
    jmp(done);

    L(finished);
    if (spec_.finish.residual) {
      point_rows(rows, offsetof(TileCall, residual), offsetof(TileRow, residual));
      for_each_sum(
          rows, [&](const Vector& s, const Place& at, int v) { add_part(s, at, columns_of(v)); });
    }
    load_curve(spec_.finish.curve, offsetof(TileCall, curve));
    point_rows(rows, offsetof(TileCall, c), offsetof(TileRow, c));
    for_each_sum(rows, [&](const Vector& s, const Place& at, int v) {
      apply_curve(spec_.finish.curve, s);
      store(at, s, columns_of(v));
    });
    L(done);
  }

  const TileSpec spec_;
  const int vectors_;

  const std::array<Reg64, kMaxTileRows> a_ = {r8, r9, r10, r11, r12, r13, r14, r15};
  const Reg64 b_ = rax;
  const Reg64 k_ = rcx;
  const Reg64 depth_ = rdx;
  const Reg64 row_ = rsi;
  const Reg64 segment_ = rbx;
  const Reg64 ahead_ = rbp;
  const Xbyak::Address rows_left_ = qword[rsp];
  const Xbyak::Address segments_end_ = qword[rsp + 8];
};

}  // namespace

std::shared_ptr<const CodePages> generate(const TileSpec& spec, Isa isa) {
  return TileEmitter(spec, isa).seal();
}

}  // namespace faltung::detail
