#include <vector>

#include "core/descriptor.hpp"
#include "refusal.hpp"

namespace faltung::detail {
namespace {

using Axes = std::vector<Axis>;

TEST(Text, ReadsBenchdnnsDefaults) {
  const Problem p = Problem::parse("ic3oc8ih9kh3");
  EXPECT_EQ(p.batch, 2);
  EXPECT_EQ(p.groups, 1);
  EXPECT_EQ(p.axes, Axes(2, {.size = 9, .kernel = 3}));
  EXPECT_EQ(Problem::parse("ic1oc1id9kd3dd1").axes, Axes(3, {9, 3, 1, 2, 0, 0}));
}

TEST(Text, InfersOutputAndPadding) {
  const auto axes = [](const std::string& keys) { return Problem::parse("ic1oc1" + keys).axes; };
  EXPECT_EQ(axes("iw224kw7sw2pw3"), Axes(1, {224, 7, 2, 1, 3, 2}));
  EXPECT_EQ(axes("iw224ow112kw7sw2"), Axes(1, {224, 7, 2, 1, 2, 3}));
  EXPECT_EQ(axes("iw56ow28kw1sw2"), Axes(1, {56, 1, 2, 1, 0, -1}));
  EXPECT_EQ(axes("iw6ow2kw1pw-5"), Axes(1, {6, 1, 1, 1, -5, 1}));
  EXPECT_EQ(axes("iw8kw3 pad_end=2"), Axes(1, {8, 3, 1, 1, 0, 2}));
}

TEST(Text, TakesAnyOrderCaseAndSpacing) {
  EXPECT_EQ(Problem::parse(" KH3_IH9OC8__IC4G2\tLAYOUT=Channels_Last  FLIP\r\n"),
            Problem::parse("g2ic4oc8ih9kh3 flip layout=channels_last"));
}

TEST(Text, ReadsNamesAndRepeats) {
  const auto label = [](const std::string& name) {
    const Descriptor d = parse_descriptor("ic1oc1iw1kw1_" + name + " flip");
    EXPECT_TRUE(d.problem.flip);
    return d.name + "|" + std::to_string(d.repeats);
  };
  EXPECT_EQ(label("n\"Net: layer_1*4\""), "Net: layer_1|4");
  EXPECT_EQ(label("nbare_name*12"), "bare_name|12");
  EXPECT_EQ(label("n\"a*b2\"mb1"), "a*b2|1");
  EXPECT_EQ(label(""), "|1");
}

TEST(Text, ReadsADeconvolutionFromItsOwnInput) {
  const auto read = [](const char* text) {
    return parse_descriptor(text, {.pass = Pass::grad_input}, Described::deconvolution).problem;
  };
  const auto layer = [](const Geometry& geometry) {
    return Problem::conv_transpose({2, 8, 5}, {8, 4, 3}, geometry);
  };
  EXPECT_EQ(read("ic8oc4iw5kw3sw2pw1"), layer({.stride = 2, .padding = 1}));
  EXPECT_EQ(read("ic8oc4iw5ow10kw3sw2pw1"),
            layer({.stride = 2, .padding = 1, .output_padding = 1}));
  EXPECT_TRUE(refuses("lacks iw", [&] { read("ic8oc4ow9kw3"); }));
}

TEST(Text, SettingsOverrideDefaults) {
  const Problem defaults = Problem::parse("mb7ic1oc1iw1kw1 flip residual dtype=f16");
  EXPECT_EQ(parse_descriptor("ic2oc2ih4kh3 flip=false residual=none", defaults).problem,
            Problem::parse("ic2oc2ih4kh3 dtype=f16"));
}

TEST(Text, WritesOnlyWhatDiffers) {
  EXPECT_EQ(Problem::conv({1, 3, 9, 9}, {8, 3, 3, 3}, {.padding = 1}).to_string(),
            "mb1_ic3oc8_ih9oh9kh3sh1dh0ph1");
  const std::string text =
      "g2mb1_ic4oc8_iw8ow4kw3sw2dw0pw1 pad_end=1 flip dtype=bf16,f32,bf16 residual "
      "activation=leaky_relu:0.1";
  EXPECT_EQ(Problem::parse(text).to_string(), text);
}

TEST(Text, NamesEachFault) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "lacks ic"},
      {"ic1oc1", "lacks ih"},
      {"ic1oc1iw8", "lacks kw"},
      {"ic1oc1id8kd1ih8kh1", "lacks iw"},
      {"ic1oc1iw8kw3zw1", "is 'zw'"},
      {"ic1oc1\x1b[2J", "is '?['"},
      {"ic1ic2", "ic appears twice"},
      {"ic1oc", "oc is ''"},
      {"ic99999999999999999999", "fit in 64 bits"},
      {"ic1oc1iw8kw3sw0", "sw is 0"},
      {"ic1oc1iw8kw3dw-1", "dw is -1"},
      {"ic1oc1iw2kw3sw2", "spans 3 cells"},
      {"ic1oc1iw8kw3ow99999999999999sw99999999999999", "pad_begin of axis 0"},
      {"ic1oc1iw8ow6kw3 pad_end=1", "ow is 6; with pad_end 1 it must be 7"},
      {"ic1oc1iw8kw3 pad_end=1,1", "one for each of the 1 axes"},
      {"ic1oc1iw8kw3n\"open", "closing quote"},
      {"ic1oc1iw8kw3n\"a*0\"", "repeat count is 0"},
      {"ic1oc1iw8kw3 colour=red", "a setting is 'colour'"},
      {"ic1oc1iw8kw3 flip flip", "flip is set twice"},
      {"ic1oc1iw8kw3 layout=nchw", "one of channels_first, channels_last, blocked4"},
      {"ic1oc1iw8kw3 dtype=f32,f32", "three for x,w,y"},
      {"ic1oc1iw8kw3 activation=clamp:1", "clamp:LOW:HIGH"},
      {"ic1oc1iw8kw3 pad_value=1x", "must be a number"},
  };
  for (const auto& c : cases) EXPECT_TRUE(refuses(c.second, [&] { Problem::parse(c.first); }));
}

}  // namespace
}  // namespace faltung::detail
