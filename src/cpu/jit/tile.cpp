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
    std::array<Label, kMaxTileRows + 1> heights;
    Label tile;
    Label multiplied;

    enter({columns_of(vectors_ - 1)});
    sub(rsp, kFrame);
    mov(row_, arg(offsetof(TileCall, rows)));
    mov(ahead_, arg(offsetof(TileCall, prefetch)));
    mov(depth_, arg(offsetof(TileCall, row_count)));
    mov(rows_left_, depth_);
    imul(depth_, arg(offsetof(TileCall, segment_count)), sizeof(TileSegment));
    add(depth_, arg(offsetof(TileCall, segments)));
    mov(segments_end_, depth_);

    // Only the multiplication has code for each height. The rest stops at the tile's last row.
    L(tile);
    choose_height();
    begin_tile();
    for (int rows = spec.rows; rows > 0; --rows) {
      cmp(k_, rows);
      je(heights[rows]);
    }
    for (int rows = spec.rows; rows > 0; --rows) {
      L(heights[rows]);
      multiply(rows);
      jmp(multiplied);
    }
    L(multiplied);
    mov(k_, height_);
    add_start();
    store_tile();
    imul(depth_, k_, sizeof(TileRow));
    add(row_, depth_);
    sub(rows_left_, k_);
    jnz(tile);

    mov(arg(offsetof(TileCall, prefetch)), ahead_);
    add(rsp, kFrame);
    leave();
  }

 private:
  static constexpr int kFrame = 24;

  Vector sum(int row, int v) const { return vec(row * vectors_ + v); }
  int columns_of(int v) const { return std::min(lanes(), spec_.columns - v * lanes()); }

  // As next_tile_rows does.
  void choose_height() {
    Label chosen;
    mov(k_, spec_.rows);
    cmp(rows_left_, 2 * spec_.rows);
    jge(chosen);
    mov(k_, rows_left_);
    cmp(k_, spec_.rows);
    jle(chosen);
    inc(k_);
    shr(k_, 1);
    L(chosen);
    mov(height_, k_);
  }

  // Calls emit(r, place of row r) for the tile's rows in the array at `base` in the call, by each
  // row's offset at `field`.
  template <class Emit>
  void for_each_row(std::size_t base, std::size_t field, Emit emit) {
    Label done;
    mov(b_, arg(base));
    for (int r = 0; r < spec_.rows; ++r) {
      if (r > 0) {
        cmp(k_, r);
        je(done);
      }
      mov(depth_, qword[row_ + r * sizeof(TileRow) + field]);
      emit(r, b_ + depth_ * kFloat);
    }
    L(done);
  }

  template <class Emit>
  void for_each_sum(std::size_t base, std::size_t field, Emit emit) {
    for_each_row(base, field, [&](int r, const Place& row) {
      for (int v = 0; v < vectors_; ++v) emit(sum(r, v), row + v * vector_bytes(), columns_of(v));
    });
  }

  void begin_tile() {
    // Rows of the output lie too far apart for the processor to foresee.
    Label unfinished;
    cmp(arg(offsetof(TileCall, c)), 0);
    je(unfinished);
    for_each_row(offsetof(TileCall, c), offsetof(TileRow, c), [&](int, const Place& row) {
      for (int at = 0; at < spec_.columns * kFloat; at += kCacheLine) prefetcht0(ptr[row + at]);
    });
    L(unfinished);
    for_each_row(offsetof(TileCall, a), offsetof(TileRow, a),
                 [&](int r, const Place& row) { lea(a_[r], ptr[row]); });
    for (int i = 0; i < spec_.rows * vectors_; ++i) zero(vec(i));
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

  void add_start() {
    Label sums;
    Label done;
    cmp(arg(offsetof(TileCall, start)), static_cast<int>(TileStart::bias));
    jl(done);
    jg(sums);
    spec_.bias_per_row ? add_row_bias() : add_column_bias();
    jmp(done);
    L(sums);
    for_each_sum(offsetof(TileCall, sums), offsetof(TileRow, sums),
                 [&](const Vector& s, const Place& at, int) { vaddps(s, s, ptr[at]); });
    L(done);
  }

  void add_row_bias() {
    mov(segment_, arg(offsetof(TileCall, row_count)));
    sub(segment_, rows_left_);
    for_each_row(offsetof(TileCall, bias), offsetof(TileRow, a), [&](int r, const Place&) {
      vbroadcastss(spare(0), ptr[b_ + segment_ * kFloat + r * kFloat]);
      for (int v = 0; v < vectors_; ++v) vaddps(sum(r, v), sum(r, v), spare(0));
    });
  }

  void add_column_bias() {
    mov(b_, arg(offsetof(TileCall, bias)));
    for (int v = 0; v < vectors_; ++v) {
      vmovups(spare(0), ptr[b_ + v * vector_bytes()]);
      for (int r = 0; r < spec_.rows; ++r) vaddps(sum(r, v), sum(r, v), spare(0));
    }
  }

  void store_tile() {
    Label finished;
    Label done;
    cmp(arg(offsetof(TileCall, c)), 0);
    jne(finished);
    for_each_sum(offsetof(TileCall, sums), offsetof(TileRow, sums),
                 [&](const Vector& s, const Place& at, int) { vmovups(ptr[at], s); });
    jmp(done);

    L(finished);
    if (spec_.finish.residual) {
      for_each_sum(offsetof(TileCall, residual), offsetof(TileRow, residual),
                   [&](const Vector& s, const Place& at, int count) { add_part(s, at, count); });
    }
    load_curve(spec_.finish.curve, offsetof(TileCall, curve));
    for_each_sum(offsetof(TileCall, c), offsetof(TileRow, c),
                 [&](const Vector& s, const Place& at, int count) {
                   apply_curve(spec_.finish.curve, s);
                   store(at, s, count);
                 });
    L(done);
  }

  const TileSpec spec_;
  const int vectors_;

  const std::array<Reg64, kMaxTileRows> a_ = {r8, r9, r10, r11, r12, r13, r14, r15};
  const Reg64 b_ = rax;
  const Reg64 k_ = rcx;  // the height, when not multiplying
  const Reg64 depth_ = rdx;
  const Reg64 row_ = rsi;
  const Reg64 segment_ = rbx;
  const Reg64 ahead_ = rbp;
  const Xbyak::Address rows_left_ = qword[rsp];
  const Xbyak::Address segments_end_ = qword[rsp + 8];
  const Xbyak::Address height_ = qword[rsp + 16];
};

}  // namespace

std::shared_ptr<const CodePages> generate(const TileSpec& spec, Isa isa) {
  return TileEmitter(spec, isa).seal();
}

}  // namespace faltung::detail
