<!-- Each kind of shape with each kind of texture, on an endless floor that meets the sky in a haze. -->
<mujoco>
  <statistic extent="1"/>
  <visual>
    <map zfar="20"/>
    <quality shadowsize="512"/>
    <rgba haze=".9 .3 .6 1"/>
  </visual>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1=".3 .5 .9" rgb2="0 .3 0" width="16" height="16"/>
    <texture name="flat" type="2d" builtin="checker" rgb1="1 .8 .1" rgb2=".1 .3 1" width="32" height="16"/>
    <texture name="srgb" type="2d" builtin="gradient" colorspace="sRGB" rgb1=".9 .1 .5" rgb2=".2 .8 .5" width="16" height="16"/>
    <texture name="cube" type="cube" builtin="checker" mark="cross" markrgb="1 1 1" rgb1="1 0 0" rgb2="0 .8 .4" width="8" height="8"/>
    <material name="floor" texture="flat" texrepeat=".7 .4" texuniform="true" rgba=".5 .5 .5 1"/>
    <material name="flat" texture="flat"/>
    <material name="srgb" texture="srgb"/>
    <material name="cube" texture="cube"/>
    <material name="mirror" reflectance=".8" rgba=".2 .2 .2 1"/>
    <mesh name="ring" builtin="supertorus" params="16 .35 1 1" scale=".2 .2 .2"/>
    <mesh name="tent" vertex="-.2 -.2 0  .2 -.2 0  0 .2 0  0 0 .35" face="0 1 3  1 2 3  2 0 3  0 2 1" texcoord="0 0  1 0  1 1  .3 .9"/>
    <hfield name="hills" nrow="3" ncol="3" size=".25 .2 .25 .1" elevation="0 .2 0  .3 1 .1  0 .5 .2"/>
  </asset>
  <worldbody>
    <light pos="-1 -1 3" dir="1 1 -3"/>
    <camera name="front" pos="0 -2.3 1.3" xyaxes="1 0 0 0 1 2.6" fovy="52"/>
    <geom type="plane" size="0 0 .1" material="floor"/>
    <geom type="box" size=".4 .25 .04" pos="-.3 -.85 .04" material="mirror"/>
    <geom type="box" size=".15 .15 .15" pos="-.9 .6 .4" euler="20 30 20" material="flat"/>
    <geom type="sphere" size=".22" pos="-.3 .6 .5" euler="40 0 0" material="flat"/>
    <geom type="cylinder" size=".18 .15" pos=".3 .6 .5" euler="50 20 0" material="flat"/>
    <geom type="capsule" size=".16 .15" pos=".9 .6 .5" euler="30 30 0" material="flat"/>
    <geom type="box" size=".15 .1 .15" pos="-.8 0 .2" euler="20 -30 20" material="cube"/>
    <geom type="capsule" size=".13 .12" pos=".25 0 .2" euler="0 60 0" material="cube"/>
    <geom type="mesh" mesh="ring" pos=".8 0 .2" euler="30 0 0" material="srgb"/>
    <geom type="mesh" mesh="tent" pos="-.3 -.6 .09" material="flat"/>
    <geom type="hfield" hfield="hills" pos=".45 -.7 .11" material="srgb"/>
    <body pos="-.3 0 .45">
      <joint name="turn" axis="1 1 0"/>
      <geom type="mesh" mesh="ring" euler="60 0 0" rgba="1 1 1 1" contype="0" conaffinity="0"/>
    </body>
  </worldbody>
  <actuator>
    <position joint="turn" kp="5" ctrlrange="-1 1"/>
  </actuator>
</mujoco>
